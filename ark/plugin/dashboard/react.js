// The host's React, and the context by which every part of the page reaches the page's state.
import { React } from "./host.js";

export const h = React.createElement;
export const Fragment = React.Fragment;
export const useCallback = React.useCallback;
export const useEffect = React.useEffect;
export const useRef = React.useRef;
export const useState = React.useState;

export const PageContext = React.createContext(null);

/** Gives the profile, its snapshots, and the actions that page.js offers. */
export const usePage = () => React.useContext(PageContext);
